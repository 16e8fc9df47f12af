"""The rules that find the number to which a reply commits."""
