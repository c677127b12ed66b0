-- The source of the flow in reglaze.toml: a year of made-up deliveries.
CREATE TABLE deliveries AS
SELECT id, current_date - id % 365 AS delivery_date, (id % 9000 / 100.0)::numeric(6, 2) AS fee
FROM generate_series(1, 1000000) AS id;

ANALYZE deliveries;
