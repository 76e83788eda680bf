package redisstore_test

import (
	"io"
	"net"
	"testing"

	"github.com/mcpguard/mcpguard/guard/redisstore"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

func TestCloseDoesNotWaitForAServerThatHangs(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	store, err := redisstore.Open(redisstore.Address{URL: "redis://" + silent.Addr().String()}, "shop", nil)
	must(t, err)
	_, err = store.Get(t.Context(), state.Key{Kind: "mark"})
	wantError(t, err, "no answer")
	conn, err := silent.Accept()
	must(t, err)
	defer conn.Close()

	must(t, store.Close())
	_, err = io.ReadAll(conn) // which ends once the store has hung up
	must(t, err)
}

func TestTheFirstCallAfterARestartWorks(t *testing.T) {
	server := testdb.Redis(t)
	store := openStore(t, redisstore.Address{URL: "redis://" + server.Addr()}, "shop")
	put(t, store, "a", "k", "v")
	server.Restart(t)
	put(t, store, "a", "k", "v")
}

func TestSeveralHostsThatAreNoClusterAreRefused(t *testing.T) {
	address := redisstore.Address{URL: "redis://" + testdb.Redis(t).Addr() + "," + testdb.Redis(t).Addr()}
	wantError(t, openStore(t, address, "shop").Check(t.Context(), everything), "nodes of a cluster")
}
