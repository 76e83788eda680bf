package sqlsuite

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/readonly"
)

// The part of each protected value that must not show holds the word "secret".
const shop = `
	CREATE TABLE users (id integer PRIMARY KEY, name varchar(40) NOT NULL, email varchar(60), phone varchar(30),
		ssn varchar(30), card varchar(30), note varchar(30));
	INSERT INTO users VALUES
		(1, 'Ann', 'zoe.secret@example.com', '55secret67', '1-secret', 'secret-1', 'a secret'),
		(2, 'Bob', 'amy.secret@example.org', '44secret00', NULL, 'secret-2', 'no secret'),
		(3, 'Cy', NULL, NULL, '3-secret', NULL, NULL);
	CREATE TABLE orders (id integer PRIMARY KEY, user_id integer, total integer, FOREIGN KEY (user_id) REFERENCES users (id));
	INSERT INTO orders VALUES (1, 1, 10), (2, 1, 20), (3, 2, 5);
	CREATE TABLE payments (id integer PRIMARY KEY, card varchar(30));
	INSERT INTO payments VALUES (7, 'secret-2'), (8, 'secret-2'), (9, 'secret-9');
	CREATE TABLE vault (token varchar(60));
	INSERT INTO vault VALUES ('top secret');
	CREATE TABLE unlisted (token varchar(60));
	INSERT INTO unlisted VALUES ('open secret')`

const (
	salt = `pepper'\ and sixteen bytes`

	ann = `"z***@example.com"`
	bob = `"a***@example.org"`
)

func leaks(text string) bool {
	return strings.Contains(text, "secret") || strings.Contains(text, "pepper") ||
		strings.Contains(strings.ToLower(text), fmt.Sprintf("%x", "pepper"))
}

func hash(value string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(salt+":"+value))) }

type masks = map[string]readonly.Mask

func (e target) newShop(tb testing.TB, more ...string) database {
	tb.Helper()
	return e.newDatabase(tb, append([]string{shop}, more...)...)
}

// policy has no limit that a slow machine could reach.
func (d database) policy(rules readonly.SchemaPolicy) readonly.Policy {
	return readonly.Policy{
		Schemas:  map[string]readonly.SchemaPolicy{d.schema: rules},
		HashSalt: readonly.NewSalt(salt), AllowExplain: true, Timeout: time.Minute,
	}
}

func shopRules(moreMasks masks, moreTables ...string) readonly.SchemaPolicy {
	rules := readonly.SchemaPolicy{
		Allow: append([]string{"users", "orders", "payments"}, moreTables...),
		Deny:  []string{"vault"},
		Masks: masks{
			"users.email": readonly.MaskEmail, "users.phone": readonly.MaskPartial, "users.ssn": readonly.MaskHide,
			"card": readonly.MaskHash, "users.note": readonly.MaskRedact,
		},
	}
	maps.Copy(rules.Masks, moreMasks)
	return rules
}

func (d database) shopPolicy(moreTables ...string) readonly.Policy {
	return d.policy(shopRules(nil, moreTables...))
}

func (e target) shopReader(tb testing.TB) reader {
	tb.Helper()
	d := e.newShop(tb)
	return d.reader(tb, d.shopPolicy())
}

const password = "hunter2#:/?"

// as returns the database as seen by a new account with these grants on orders.
func (d database) as(tb testing.TB, name, privileges string) database {
	tb.Helper()
	user, account := name+"_"+d.Name, *d.Database
	if d.is(pg) {
		d.run(tb, "CREATE ROLE "+user+" LOGIN PASSWORD '"+password+"'; REVOKE CREATE ON SCHEMA public FROM PUBLIC",
			"GRANT "+privileges+" ON orders TO "+user)
	} else {
		d.run(tb, "CREATE USER "+user+"@localhost IDENTIFIED BY '"+password+"'", "GRANT "+privileges+" ON orders TO "+user+"@localhost")
	}
	u, err := url.Parse(d.URL)
	if err != nil {
		tb.Fatal(err)
	}
	u.User = url.UserPassword(user, password)
	account.URL, d.Database = u.String(), &account
	return d
}
