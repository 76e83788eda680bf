-- A journal of format 2 after a DELETE across tables, an UPDATE and an INSERT, and the tables as they left them.
-- Stored journals look like this, so this file must not change.
CREATE TABLE users (id INTEGER PRIMARY KEY, tenant int, name text, pinned int REFERENCES posts);
CREATE TABLE posts (id INTEGER PRIMARY KEY, owner int REFERENCES users ON DELETE CASCADE, author int REFERENCES users ON DELETE SET NULL);
CREATE TABLE likes (post int REFERENCES posts);
CREATE TABLE mcpguard_undo (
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
CREATE INDEX mcpguard_undo_owner ON mcpguard_undo (owner, written_at);
CREATE INDEX mcpguard_undo_expiry ON mcpguard_undo (expires_at);
INSERT INTO users VALUES
(2,7,'changed',NULL),
(3,7,'new',NULL);
INSERT INTO posts VALUES
(2,2,NULL);
INSERT INTO mcpguard_undo VALUES
('35G2HJZUTMYZJ7LMQ5HD5G2N72',2,'8ff30a87642a5b0a7d34d277e26e39079e1f49b1d902b5c2266e7f0a120ff9f1','(anonymous)',1798909018898,8106109018898,'main','users','delete',5,NULL,NULL,'{"deferred":true,"parts":[{"schema":"main","table":"users","operation":"delete","filter":"e12583c9c705ee72c6fd6230dbdb6dad579e56ff530d73d40dc553c55296f288","columns":["id","tenant","name","pinned"],"types":["INTEGER","INT","TEXT","INT"],"key":["id"],"saved":["id","tenant","name","pinned"],"rows":[{"before":["i:1","i:7","t:Zoë","i:1"],"wave":2,"parents":[1]}]},{"schema":"main","table":"posts","operation":"delete","filter":"ac028f73eb479b0e122936eff419ae45f3ebce05c36e2607d80e67b0870334e5","columns":["id","owner","author"],"types":["INTEGER","INT","INT"],"key":["id"],"saved":["id","owner","author"],"rows":[{"before":["i:1","i:1","i:1"],"wave":1,"parents":[0,0]}]},{"schema":"main","table":"likes","operation":"delete","columns":["post"],"types":["INT"],"key":["post"],"saved":["post"],"rows":[{"before":["i:1"],"parents":[1]},{"before":["i:1"],"parents":[1]}]},{"schema":"main","table":"posts","operation":"update","filter":"ac028f73eb479b0e122936eff419ae45f3ebce05c36e2607d80e67b0870334e5","columns":["id","owner","author"],"types":["INTEGER","INT","INT"],"key":["id"],"saved":["author"],"compared":["author"],"rows":[{"key":["i:2"],"before":["i:1"],"digest":"dba74ef9f4a7fb040fed8fe0ab057568869d802e520e3901a52b2426df92c2eb","parents":[0]}]}]}'),
('SL644UXD7KPECGKZQFKA7HJNLA',2,'8ff30a87642a5b0a7d34d277e26e39079e1f49b1d902b5c2266e7f0a120ff9f1','(anonymous)',1798909018928,8106109018928,'main','users','update',1,NULL,NULL,'{"parts":[{"schema":"main","table":"users","operation":"update","filter":"e12583c9c705ee72c6fd6230dbdb6dad579e56ff530d73d40dc553c55296f288","columns":["id","tenant","name","pinned"],"types":["INTEGER","INT","TEXT","INT"],"key":["id"],"saved":["tenant","name"],"compared":["name","tenant"],"rows":[{"key":["i:2"],"before":["i:7","t:Max"],"digest":"1fcc000c2cefedc6b951b7e165aeab8af9d253a1d00be59b57a2b7bf1558687c"}]}]}'),
('KJJLTOUOXMIBNYJOFUJA6YBYMQ',2,'8ff30a87642a5b0a7d34d277e26e39079e1f49b1d902b5c2266e7f0a120ff9f1','(anonymous)',1798909018953,8106109018953,'main','users','insert',1,NULL,NULL,'{"parts":[{"schema":"main","table":"users","operation":"insert","filter":"e12583c9c705ee72c6fd6230dbdb6dad579e56ff530d73d40dc553c55296f288","columns":["id","tenant","name","pinned"],"types":["INTEGER","INT","TEXT","INT"],"key":["id"],"compared":["id","tenant","name","pinned"],"rows":[{"key":["i:3"],"digest":"8786ce09986f4ef4637935acb55f35520ea334571e683ddbd1d0607a5b3b60ba"}]}]}');
