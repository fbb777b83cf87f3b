"""Commands for the work that goes on in the background."""

from casekin_cli.output import AsJson, group, print_json, print_table

app, tasks = group(), group("Follow back-fills, refits and learning.")
app.add_typer(tasks, name="tasks")


@tasks.command("list")
def list_tasks(as_json: AsJson = False) -> None:
    """List the open tasks, and then the latest."""
    from casekin.archive.tasks import recent_tasks
    from casekin_cli.local import open_archive

    found = recent_tasks(open_archive())
    rows = [task.model_dump(include={"id", "kind", "owner", "status", "remark"}) for task in found]
    return print_json(found) if as_json else print_table(rows)


@tasks.command()
def cancel(task: int) -> None:
    """Stop a task, such as a back-fill."""
    from casekin.archive import tasks as stored
    from casekin_cli.local import audited, open_archive

    archive = open_archive()
    stored.cancel(archive, task)
    audited(archive, "changed", f"task {task}", "cancel_task")
