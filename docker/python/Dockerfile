# What Nox sessions, pytest suites and Invoke hooks need. Lanes itself stays outside.
ARG PYTHON=3.12
FROM python:${PYTHON}-slim

RUN apt-get update \
    && apt-get install --yes --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir nox invoke pytest

RUN useradd --create-home --uid 1000 ci
USER ci
