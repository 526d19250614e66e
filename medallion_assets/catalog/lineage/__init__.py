"""What the lake's tables were made from, across pipelines and over time."""
