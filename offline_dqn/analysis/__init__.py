"""Run folders to tables, plots and the report. Never imports torch."""
