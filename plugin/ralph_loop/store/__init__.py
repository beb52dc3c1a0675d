"""What is kept outside the project: loop records, backlog journals and approvals."""
