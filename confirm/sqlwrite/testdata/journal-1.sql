-- A journal of format 1 after a DELETE, an UPDATE and an INSERT, and the table as they left it.
-- Stored journals look like this, so this file must not change.
CREATE TABLE things (id INTEGER PRIMARY KEY, v);
INSERT INTO things VALUES (1, 'changed'), (7, 1.5);
CREATE TABLE IF NOT EXISTS mcpguard_undo (
  id varchar(32) NOT NULL PRIMARY KEY,
  format_version integer NOT NULL,
  owner varchar(64) NOT NULL,
  caller text NOT NULL,
  written_at bigint NOT NULL,
  expires_at bigint NOT NULL,
  table_schema text NOT NULL,
  table_name text NOT NULL,
  operation varchar(8) NOT NULL,
  row_count integer NOT NULL,
  undo_id varchar(32),
  undone_by text,
  content text NOT NULL
);
CREATE INDEX IF NOT EXISTS mcpguard_undo_owner ON mcpguard_undo (owner, written_at);
CREATE INDEX IF NOT EXISTS mcpguard_undo_expiry ON mcpguard_undo (expires_at);
INSERT INTO mcpguard_undo VALUES
('5A3VKKV3YW2IWKCWKWGBFT7X5H',1,'8ff30a87642a5b0a7d34d277e26e39079e1f49b1d902b5c2266e7f0a120ff9f1','(anonymous)',1798304190896,8105504190896,'main','things','delete',5,NULL,NULL,'{"columns":["id","v"],"key":["id"],"saved":["id","v"],"rows":[{"key":["i:2"],"before":["i:2","i:9007199254740993"]},{"key":["i:3"],"before":["i:3","f:0.1"]},{"key":["i:4"],"before":["i:4","b:AP8="]},{"key":["i:5"],"before":["i:5","n"]},{"key":["i:6"],"before":["i:6","x:/w=="]}]}'),
('QKMGZYSUE6Z7NS7QWCDDWG5VQ5',1,'8ff30a87642a5b0a7d34d277e26e39079e1f49b1d902b5c2266e7f0a120ff9f1','(anonymous)',1798304190941,8105504190941,'main','things','update',1,NULL,NULL,'{"columns":["id","v"],"key":["id"],"saved":["v"],"rows":[{"key":["i:1"],"before":["t:Zoë"],"digest":"6e0872942831fd4e882f5c0960d7d71134b7e23817e6d998a48df285f88def6f"}]}'),
('GDOO3SG54HGNWFNVVQ4IRBED4T',1,'8ff30a87642a5b0a7d34d277e26e39079e1f49b1d902b5c2266e7f0a120ff9f1','(anonymous)',1798304190955,8105504190955,'main','things','insert',1,NULL,NULL,'{"columns":["id","v"],"key":["id"],"rows":[{"key":["i:7"],"digest":"2b340adb690e0b48def563e681aaeca094c58eb3fc76b7a6a346c5296500e193"}]}');
