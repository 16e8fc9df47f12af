"""What a user gets back: tables, figures, HTML pages and the case viewer."""
