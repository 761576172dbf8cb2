lanes:
  database:
    require: {commands: [psql, pytest]}
    defaults:
      timeout: 5m
      env: {PGUSER: postgres, PGPASSWORD: example}
      services:
        db:
          image: postgres:17
          env: {POSTGRES_PASSWORD: example}
          ports: {pg: 5432}
          ready: {tcp: 5432}
      setup: psql -h "$DB_HOST" -p "$DB_PORT_PG" -v ON_ERROR_STOP=1 -f schema.sql
    jobs:
      # On this machine. $DB_HOST is 127.0.0.1, and $DB_PORT_PG a free port.
      tests:
        run: [pytest]
        suite: pytest
      # In a container, with a database of its own. $DB_HOST is db, and $DB_PORT_PG is 5432.
      report:
        container: {image: postgres:17, user: postgres}
        run: psql -h "$DB_HOST" -p "$DB_PORT_PG" --csv -c 'TABLE account ORDER BY name' > accounts.csv
        artifacts: [accounts.csv]
