package postgres_test

import (
	"context"
	"log"
	"os"

	"github.com/jackc/pgx/v5"

	"github.com/mcpguard/mcpguard/readonly/postgres"
)

func ExampleOpenConfig() {
	config, err := pgx.ParseConfig(os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	db, err := postgres.OpenConfig(postgres.Config{
		ConnConfig: config,
		BeforeConnect: func(_ context.Context, c *pgx.ConnConfig) error {
			password, err := os.ReadFile("/run/secrets/db-password")
			c.Password = string(password)
			return err
		},
		Functions: []string{"billing.balance"},
	}, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	ctx := postgres.WithSettings(context.Background(), map[string]string{"app.tenant": "acme"})
	var balance string
	err = db.QueryRowContext(ctx, "SELECT billing.balance(@id)", pgx.NamedArgs{"id": 7}).Scan(&balance)
	log.Println(balance, err)
}
