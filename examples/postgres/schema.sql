CREATE TABLE account (
    name text PRIMARY KEY,
    balance integer NOT NULL CHECK (balance >= 0)
);

CREATE PROCEDURE transfer(payer text, payee text, amount integer) LANGUAGE sql AS $$
    UPDATE account SET balance = balance + amount WHERE name = payee;
    UPDATE account SET balance = balance - amount WHERE name = payer;
$$;

INSERT INTO account VALUES ('cash', 100), ('savings', 0);
