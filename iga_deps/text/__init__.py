"""Assembly text: scan, parse, print, and rewrite in place."""
