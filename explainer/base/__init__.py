"""What every other part stands on: errors and reports, tables, host threads and host memory."""
