"""The typed model. Its annotations drive validation and the JSON Schema; see `values` for what they may say."""
