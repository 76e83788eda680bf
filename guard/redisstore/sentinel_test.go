package redisstore_test

import (
	"testing"

	"github.com/mcpguard/mcpguard/guard/redisstore"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

func TestSentinel(t *testing.T) {
	t.Parallel()
	certificate := testdb.NewCertificate(t)
	master, replica, sentinel := testdb.RedisSetup{Password: "admin", SentinelPassword: "admin", TLS: certificate}.Sentinel(t)
	for _, node := range []testdb.RedisNode{master, replica} {
		addUser(t, node.Admin, append(recordCommands, "+select")...)
	}
	sentinel.Do(t, "acl", "setuser", "watcher", "on", ">other-secret", "allchannels", "+sentinel|get-master-addr-by-name", "+sentinel|sentinels", "+subscribe", "+ping")
	gone := testdb.Redis(t)
	gone.Stop()
	address := redisstore.Address{
		URL:      "rediss://guard:secret@" + gone.Addr() + "," + localhost(sentinel),
		Sentinel: redisstore.Sentinel{Master: testdb.MasterName, Username: "watcher", Password: "other-secret"},
		CAFile:   certificate.File,
	}

	t.Run("contract", func(t *testing.T) {
		inDatabase := address
		inDatabase.URL += "/2"
		keepsContractAt(t, inDatabase)
		wantEqual(t, "keys in database 0", master.Admin.DBSize(t.Context()).Val(), 0)
	})
	t.Run("check", func(t *testing.T) {
		check := func(url string, s redisstore.Sentinel) error {
			return openStore(t, redisstore.Address{URL: url + localhost(sentinel), Sentinel: s, CAFile: certificate.File}, "shop").Check(t.Context(), everything)
		}
		const url = "rediss://guard:secret@"
		must(t, check(url, address.Sentinel))
		wantError(t, check(url, redisstore.Sentinel{Master: "other", Password: "admin"}), `knows the master "other"`)
		wantError(t, check(url, redisstore.Sentinel{Master: testdb.MasterName, Password: "wrong-secret"}), "sentinels", "WRONGPASS")
		wantError(t, check("rediss://guard:wrong-secret@", address.Sentinel), "WRONGPASS")
		wantError(t, check("rediss://:admin@", redisstore.Sentinel{}), "name its master")
		replica.Do(t, "config", "set", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
		wantError(t, check(url, address.Sentinel), "may evict", replica.Addr())
		replica.Do(t, "config", "set", "maxmemory", "0")
	})
	t.Run("failover", func(t *testing.T) {
		survivesFailover(t, address, master, func() {
			sentinel.Do(t, "sentinel", "set", testdb.MasterName, "down-after-milliseconds", 500)
		})
	})
}
