"""Routes that read models, versions, rules and trees."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field

from rulewood.fitting import Working
from rulewood.inference import Overlap, find_overlaps
from rulewood_service.api.middleware.access import CallerDep
from rulewood_service.api.middleware.policies import require_role
from rulewood_service.api.parameters import (
    DEFAULT_PAGE_SIZE,
    MAX_OFFSET,
    MAX_PAGE_SIZE,
    LimitParam,
    OffsetParam,
    VersionParam,
)
from rulewood_service.api.problems import describe_error_responses
from rulewood_service.api.service import ServiceDep
from rulewood_service.store.history import Promotion, Review
from rulewood_service.store.versions.catalog import ModelSummary
from rulewood_service.store.versions.loader import StoredRule
from rulewood_service.store.versions.rule_search import RuleQuery
from rulewood_service.workflows.editing import diff
from rulewood_service.workflows.privacy import mask_overlaps
from rulewood_service.workflows.registry import annotations, queries
from rulewood_service.workflows.registry.queries import Health, Page, RulePage, VersionDetail
from rulewood_service.workflows.registry.rule_sql import MAX_PAGE_SQL_LENGTH
from rulewood_service.workflows.registry.tree_nodes import Node, build_subtree

# These import numba, which serving must not load.
lazy from rulewood_service.workflows.editing.split_diagnostics import explain_node
lazy from rulewood_service.workflows.scoring.samples import sample_rows

router = APIRouter(prefix="/v1", tags=["Review"], responses=describe_error_responses(401, 403, 404, 422, 503))


class _RuleSearchQuery(RuleQuery, defer_build=False):
    version: int | None = None
    offset: int = Field(0, ge=0, le=MAX_OFFSET)
    limit: int = Field(DEFAULT_PAGE_SIZE, ge=1, le=MAX_PAGE_SIZE)


@router.get("/models")
def list_models(
    service: ServiceDep, offset: OffsetParam = 0, limit: LimitParam = DEFAULT_PAGE_SIZE
) -> Page[ModelSummary]:
    """List the models by name, with the metrics of their live versions."""
    return queries.list_models(service.store, offset, limit)


@router.get("/health")
def get_health(service: ServiceDep) -> list[Health]:
    """Return each model's counts of weak rules, any version that awaits review, and its recent traffic."""
    return queries.list_model_health(service.store)


@router.get("/models/{model}")
def get_model(model: str, service: ServiceDep, version: VersionParam = None) -> VersionDetail:
    """Return one version of a model, with its spec and training report."""
    return queries.describe_version(service.store, model, version)


@router.get("/models/{model}/versions")
def list_versions(
    model: str, service: ServiceDep, offset: OffsetParam = 0, limit: LimitParam = DEFAULT_PAGE_SIZE
) -> Page[queries.VersionEntry]:
    """List a model's versions, oldest first."""
    return queries.list_versions(service.store, model, offset, limit)


@router.get("/models/{model}/history")
def list_promotions(
    model: str,
    service: ServiceDep,
    offset: OffsetParam = 0,
    limit: LimitParam = DEFAULT_PAGE_SIZE,
    at: datetime | None = None,
) -> Page[Promotion]:
    """List promotions and rollbacks, oldest first. With `at`, list only the one that was in effect at that time."""
    return queries.list_promotions(service.store, model, offset, limit, at)


@router.get("/models/{model}/reviews")
def list_reviews(model: str, service: ServiceDep) -> list[Review]:
    """List approvals and rejections of versions, oldest first."""
    return queries.list_reviews(service.store, model)


@router.get("/models/{model}/rules")
def list_rules(model: str, service: ServiceDep, search: Annotated[_RuleSearchQuery, Query()]) -> RulePage:
    """List the matching rules, with their conditions, statistics and SQL.

    A page ends early once it has 4 million characters of SQL. Its `limit` is then the number of its items.
    """
    query = RuleQuery(**search.model_dump(include=set(RuleQuery.model_fields)))
    return queries.list_rules(
        service.store,
        model,
        search.version,
        search.offset,
        search.limit,
        query,
        include_sql=True,
        max_sql_length=MAX_PAGE_SQL_LENGTH,
    )


@router.get("/models/{model}/rules/{rule_id}")
def get_rule(model: str, rule_id: str, service: ServiceDep, version: VersionParam = None) -> StoredRule:
    """Return one rule, with its conditions, statistics and SQL."""
    _, rule, _ = queries.find_rule(service.store, model, version, rule_id)
    return rule


@router.get("/models/{model}/rules/{rule_id}/rows", responses=describe_error_responses(424))
def get_rows(
    model: str,
    rule_id: str,
    service: ServiceDep,
    version: VersionParam = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 20,
) -> list[dict[str, Any]]:
    """Return a sample of the source rows that currently fire the rule."""
    return sample_rows(service.store, model, version, rule_id, limit)


@router.get("/models/{model}/nodes/{node}")
def get_node(
    model: str,
    node: int,
    service: ServiceDep,
    version: VersionParam = None,
    depth: Annotated[int, Query(ge=0, le=20)] = 3,
) -> Node:
    """Return a node and its descendants, down to `depth` levels. The root is node 0."""
    engine = service.model_cache.load(model, version).engine
    return build_subtree(engine, node, depth)


@router.get("/models/{model}/nodes/{node}/why", name="get_working", responses=describe_error_responses(424))
def get_split_diagnostics(model: str, node: int, service: ServiceDep, version: VersionParam = None) -> Working:
    """Return the gain of each field's best split at a node, computed from the source's rows."""
    return explain_node(service.store, model, version, node)


@router.get("/models/{model}/overlaps")
def list_overlaps(model: str, service: ServiceDep, version: VersionParam = None) -> list[Overlap]:
    """List the pairs of overrides that can both match the same record."""
    engine = service.model_cache.load(model, version).engine
    return mask_overlaps(find_overlaps(engine), annotations.get_settings(service.store, model).private)


@router.get("/models/{model}/diff")
def get_diff(model: str, a: int, b: int, service: ServiceDep) -> diff.Comparison:
    """Return the rules kept, added, removed and changed from version `a` to version `b`, with the metrics of both."""
    return diff.compare_versions(service.store, service.model_cache, model, a, b)


@router.get("/models/{model}/diff/decisions", name="get_effect", responses=describe_error_responses(424))
def get_decision_changes(model: str, a: int, b: int, service: ServiceDep) -> diff.Effect:
    """Return the source rows and recent logged records whose decisions differ between versions `a` and `b`."""
    return diff.compute_version_effect(service.store, service.model_cache, model, a, b)


@router.get("/models/{model}/schema", dependencies=[require_role("decide")])
def get_schema(model: str, service: ServiceDep, caller: CallerDep, version: VersionParam = None) -> dict[str, Any]:
    """Return a JSON Schema for the model's records."""
    if caller.role == "decide":
        service.model_cache.check_released(model, version)
    return queries.build_record_schema(service.store, model, version)
