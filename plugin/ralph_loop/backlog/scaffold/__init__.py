"""`ralph-loop init`: from an idea to a prd.json and the files around it."""
