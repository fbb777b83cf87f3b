"""The `casekin` command. Commands import what they need when run, so that help is instant."""
