"""Routes for admins: API keys, named sources, the webhook and the store's capacity."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from rulewood_service.api.middleware.access import CallerDep
from rulewood_service.api.middleware.policies import require_role
from rulewood_service.api.problems import describe_error_responses
from rulewood_service.api.service import ServiceDep
from rulewood_service.store.keys import Key, KeyRole
from rulewood_service.store.settings import BoundedText
from rulewood_service.store.sources import NamedSource
from rulewood_service.workflows import keys
from rulewood_service.workflows.datasets import sources
from rulewood_service.workflows.monitoring import storage, webhook
from rulewood_service.workflows.progress import NULL_PROGRESS

router = APIRouter(
    prefix="/v1",
    tags=["Administer"],
    dependencies=[require_role("admin")],
    responses=describe_error_responses(401, 403, 404, 409, 422, 503),
)


class KeyRequest(BaseModel):
    """The name and role of a new API key."""

    name: str
    role: KeyRole


class SourceRequest(BaseModel):
    """A source URL to register under a name."""

    name: str
    url: BoundedText
    """A password in the URL is not stored."""
    password_env: str | None = None
    replace: bool = False


class CapacityRequest(BaseModel):
    """The store's capacity."""

    bytes: int | None = Field(ge=0, lt=2**62, description="The store's maximum size, for the free space alert.")


@router.get("/keys")
def list_keys(service: ServiceDep) -> list[Key]:
    """List the API keys, including revoked ones, without their secrets."""
    return keys.list_keys(service.store)


@router.post("/keys", status_code=201)
def create_key(body: KeyRequest, service: ServiceDep, caller: CallerDep) -> keys.NewKey:
    """Create an API key, whose secret is returned only once. After the first key, requests must be authenticated."""
    key = keys.create_key(service.store, body.name, body.role, caller.name)
    service.keyring.reload_keys()
    return key


@router.delete("/keys/{name}")
def revoke_key(name: str, service: ServiceDep) -> Key:
    """Revoke an API key. Its name cannot be reused."""
    key = keys.revoke_key(service.store, name)
    service.keyring.reload_keys()
    return key


@router.get("/sources")
def list_sources(service: ServiceDep) -> list[NamedSource]:
    """List the named sources."""
    return sources.list_sources(service.store)


@router.post("/sources", status_code=201)
def add_source(body: SourceRequest, service: ServiceDep, caller: CallerDep) -> NamedSource:
    """Register a source URL under a name."""
    return sources.add_source(
        service.store, body.name, body.url, body.password_env, body.replace, caller.name, NULL_PROGRESS
    )


@router.delete("/sources/{name}", status_code=204)
def remove_source(name: str, service: ServiceDep) -> None:
    """Remove a named source."""
    sources.remove_source(service.store, name)


@router.get("/webhook")
def get_webhook(service: ServiceDep) -> webhook.Webhook:
    """Return the webhook that receives job results and alerts."""
    return webhook.get_webhook(service.store)


@router.put("/webhook")
def set_webhook(body: webhook.WebhookRequest, service: ServiceDep) -> webhook.Webhook:
    """Set the URL that receives job results and alerts, and post a test event to it.

    The response contains the new secret that signs the events.
    """
    return webhook.set_webhook(service.store, body)


@router.delete("/webhook", status_code=204)
def remove_webhook(service: ServiceDep) -> None:
    """Stop posting job results and alerts."""
    webhook.set_webhook(service.store, None)


@router.put("/storage/capacity")
def set_capacity(body: CapacityRequest, service: ServiceDep) -> storage.Storage:
    """Set the store's capacity, and return its size and growth."""
    return storage.set_capacity(service.store, body.bytes)
