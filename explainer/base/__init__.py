"""What every other part uses: errors and reports, tables, host threads and host memory."""
