"""What people read: HTML pages, charts, findings files and exports."""
