"""Neural posterior estimation: sbi's estimators and diagnostics, trained by hpcml's own loop."""
