package sqlwrite_test

import (
	"context"
	"log"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/postgres"
	"github.com/mcpguard/mcpguard/readonly/sqltools"
)

func Example() {
	if err := serveWithWrites(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func serveWithWrites(ctx context.Context) error {
	db, err := postgres.Open(os.Getenv("READER_URL"), nil)
	if err != nil {
		return err
	}
	defer db.Close()
	reader, err := readonly.NewReader(ctx, db, readonly.Policy{Schemas: map[string]readonly.SchemaPolicy{"public": {Allow: []string{"orders"}}}})
	if err != nil {
		return err
	}
	writer, err := sqlwrite.Open(ctx, reader, os.Getenv("WRITER_URL"), sqlwrite.Rules{Tables: map[string]sqlwrite.Table{
		"orders": {Allow: []sqlwrite.Operation{sqlwrite.Update, sqlwrite.Delete}, Columns: []string{"status"}, MaxRows: 100},
	}}, nil)
	if err != nil {
		return err
	}
	defer writer.Close()
	server := mcp.NewServer(&mcp.Implementation{Name: "shop", Version: "1.0.0"}, nil)
	if err := writer.AddTools(server, sqltools.NewSet(server, reader, nil), nil); err != nil {
		return err
	}
	return server.Run(ctx, &mcp.StdioTransport{})
}
