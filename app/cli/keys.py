"""`casebook keys`: the operator's commands, which work on the database itself."""

from typing import Annotated

import typer

from app.cli.startup import open_context, read_settings
from app.cli.terminal import note, say, table
from casebook.errors import Invalid

commands = typer.Typer(no_args_is_help=True, help="Manage API keys, and rotate the secret key.")

_TENANT_LENGTH = 100


@commands.command()
def create(tenant: Annotated[str, typer.Argument(help="Whose jobs the key may see.")]) -> None:
    """Print a new API key. From the first key on, every request needs one."""
    from app.store import keys

    if not (0 < len(tenant) <= _TENANT_LENGTH and tenant.isprintable() and tenant.strip()):
        raise Invalid("invalid_tenant", f"A tenant's name is 1 to {_TENANT_LENGTH} characters.")
    say(keys.create(open_context(read_settings()).db, tenant))


@commands.command("list")
def list_keys() -> None:
    """List the keys, by how each starts."""
    from app.store import keys

    rows = [
        [
            key.id,
            key.tenant,
            f"{key.created_at:%Y-%m-%d}",
            f"{key.revoked_at:%Y-%m-%d}" if key.revoked_at else "",
        ]
        for key in keys.list_all(open_context(read_settings()).db)
    ]
    say(table([["ID", "TENANT", "CREATED", "REVOKED"], *rows]))


@commands.command()
def revoke(key: Annotated[str, typer.Argument(help="Its id in `keys list`, or the key.")]) -> None:
    """Refuse a key from now on. Its tenant's jobs stay."""
    from app.store import keys

    keys.revoke(open_context(read_settings()).db, key)
    note("The key is revoked.")


@commands.command()
def reseal() -> None:
    """Encrypt the stored model keys anew, under the first key of CASEBOOK_SECRET_KEY="NEW,OLD"."""
    from app.store import jobs

    context = open_context(read_settings())
    count = jobs.reseal_all(context.db, context.vault.reseal)
    note(f"Jobs resealed: {count}. Only the first secret key is needed from now on.")
