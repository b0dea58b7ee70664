"""What packaging/generate needs for the chart."""
