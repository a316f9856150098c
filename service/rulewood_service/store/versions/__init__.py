"""Model versions: saving rule sets as rows, listing and searching them, and loading them again."""
