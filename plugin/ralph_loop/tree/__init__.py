"""Looks at the work tree through git, and changes nothing in it or in its repository."""
