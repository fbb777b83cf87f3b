"""The body as Casekin knows it: its sites, its organs, and a standard body to place them in."""
