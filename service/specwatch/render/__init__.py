"""The status page and the report. `serve` loads this package, so only `report_*` may import pandas."""
