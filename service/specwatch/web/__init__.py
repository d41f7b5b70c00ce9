"""What `serve` answers over HTTP. Nothing here changes state or sends a probe."""
