"""Pages for browsing models, training reports, rules and trees."""

from fastapi import APIRouter, Request, Response

from rulewood_service.api.middleware.access import CallerDep
from rulewood_service.api.parameters import OffsetParam
from rulewood_service.api.routes.exports import download_export
from rulewood_service.api.service import ServiceDep
from rulewood_service.store.versions.rule_search import RuleQuery
from rulewood_service.web.forms import FormDep, get_search_filters
from rulewood_service.web.rendering import ModelPageDep, build_redirect, render_template
from rulewood_service.workflows.monitoring.storage import describe_storage
from rulewood_service.workflows.privacy import find_private_rule_ids
from rulewood_service.workflows.registry import annotations, queries
from rulewood_service.workflows.registry.tree_nodes import build_node_path, build_subtree

# These import numba, which serving must not load.
lazy from rulewood_service.workflows.editing.split_diagnostics import explain_node
lazy from rulewood_service.workflows.scoring.samples import sample_rows

_RULES_PER_PAGE = 50
_MAX_CHARTED_RULES = 150
_MAX_SAMPLE_ROWS = 12
_SUBTREE_DEPTH = 3

router = APIRouter()
# The API's export is also served outside /v1, so that a browser shows its errors as pages.
router.add_api_route("/models/{model}/export", download_export)


@router.get("/")
def show_models(request: Request, service: ServiceDep) -> Response:
    """Render the home page, which lists every model with its health."""
    models = queries.list_model_health(service.store)
    return render_template(request, "models.html", models=models, storage=describe_storage(service.store))


@router.get("/models/{model}")
def show_report(page: ModelPageDep) -> Response:
    """Render the training report, with a chart of the largest rules."""
    query = RuleQuery(sort="rows")
    largest_rules = queries.list_rules(page.store, page.model, page.version, 0, _MAX_CHARTED_RULES, query).items
    action_totals = queries.load_action_totals(page.store, page.version_detail)
    return page.render_template("report.html", rules=largest_rules, action_totals=action_totals)


@router.get("/models/{model}/rules")
def show_rules(page: ModelPageDep, request: Request, offset: OffsetParam = 0) -> Response:
    """Render one page of the rules that match the query parameters, by default largest first."""
    filters = get_search_filters(request, RuleQuery)
    query = RuleQuery.model_validate({"sort": "rows", **filters})
    rule_page = queries.list_rules(page.store, page.model, page.version, offset, _RULES_PER_PAGE, query)
    return page.render_template("rules.html", rule_page=rule_page, query=query, filters=filters)


@router.get("/models/{model}/rules/{rule_id}")
def show_rule(page: ModelPageDep, rule_id: str) -> Response:
    """Render a rule. If the page's version does not contain it, redirect to a version that does."""
    default_version, rule, containing_versions = queries.find_rule(page.store, page.model, None, rule_id)
    if page.version not in containing_versions:
        return build_redirect(page.build_url("rules", rule_id, version=default_version))
    if default_version != page.version:
        _, rule, _ = queries.find_rule(page.store, page.model, page.version, rule_id)
    engine = page.loaded_model.engine
    return page.render_template(
        "rule.html",
        rule=rule,
        containing_versions=containing_versions,
        path=[] if rule.override else build_node_path(engine, rule.node),
        annotations=annotations.list_annotations(page.store, page.model, rule_id),
        schema=engine.schema,
        is_private=rule_id in find_private_rule_ids(engine, annotations.get_settings(page.store, page.model).private),
    )


@router.post("/models/{model}/rules/{rule_id}")
def add_annotation(page: ModelPageDep, rule_id: str, form: FormDep, caller: CallerDep) -> Response:
    """Add a comment, label or review status to a rule."""
    annotation = annotations.NewRemark.model_validate(form)
    annotations.add_annotation(page.store, page.model, rule_id, annotation, caller.name, page.version)
    return build_redirect(page.build_url("rules", rule_id))


@router.get("/models/{model}/rules/{rule_id}/rows")
def show_sample_rows(page: ModelPageDep, rule_id: str) -> Response:
    """Render a partial with source rows that fire a rule."""
    rows = sample_rows(page.store, page.model, page.version, rule_id, _MAX_SAMPLE_ROWS)
    return page.render_template("partials/sample_rows.html", rows=rows)


@router.get("/models/{model}/tree")
def show_tree(page: ModelPageDep, below: int | None = None) -> Response:
    """Render the top levels of the tree, or a partial with the levels under the node `below`."""
    engine = page.loaded_model.engine
    subtree = build_subtree(engine, below or 0, _SUBTREE_DEPTH)
    root = build_subtree(engine, 0, 0)
    template_name = "tree.html" if below is None else "partials/subtree.html"
    node_risks = (
        engine.tree_model.extract_risks(engine.tree_model.probabilities) if len(engine.schema.classes) == 2 else None
    )
    return page.render_template(template_name, subtree=subtree, total_rows=root.rows, node_risks=node_risks)


@router.get("/models/{model}/nodes/{node}")
def show_node(page: ModelPageDep, node: int) -> Response:
    """Render an internal node with its edit forms. A leaf redirects to its rule."""
    engine = page.loaded_model.engine
    subtree = build_subtree(engine, node, 1)
    if subtree.rule_id:
        return build_redirect(page.build_url("rules", subtree.rule_id))
    return page.render_template("node.html", node=subtree, path=build_node_path(engine, node))


@router.get("/models/{model}/nodes/{node}/why")
def show_split_diagnostics(page: ModelPageDep, node: int) -> Response:
    """Render a partial with each field's best split at a node."""
    diagnostics = explain_node(page.store, page.model, page.version, node)
    return page.render_template("partials/split_diagnostics.html", diagnostics=diagnostics)
