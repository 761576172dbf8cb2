# Adds a JDK to another image: build: {context: docker/jvm, base: docker/python}
ARG BASE
FROM ${BASE}

USER root
RUN apt-get update \
    && apt-get install --yes --no-install-recommends default-jdk-headless \
    && rm -rf /var/lib/apt/lists/*
USER ci
