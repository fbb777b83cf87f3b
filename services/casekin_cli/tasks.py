"""Commands for the work that goes on in the background."""

from casekin_cli.output import AsJson, connect, group, print_rows

app, tasks = group(), group("Follow back-fills, refits and learning.")
app.add_typer(tasks, name="tasks")


@tasks.command("list")
def list_tasks(as_json: AsJson = False) -> None:
    """List the open tasks, and then the latest."""
    found, shown = connect().admin.system().tasks, {"id", "kind", "owner", "status", "remark"}
    print_rows(as_json, found, [task.model_dump(include=shown) for task in found])


@tasks.command()
def cancel(task: int) -> None:
    """Stop a task, such as a back-fill."""
    connect().tasks.cancel(task)
