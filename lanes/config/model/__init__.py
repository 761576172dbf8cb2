"""Defines the config's keys as typed classes, from which both the validation and the JSON Schema are derived.

`field_types` explains what the annotations mean.
"""
