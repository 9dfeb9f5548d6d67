"""What commands write: folders, reports and pages."""
