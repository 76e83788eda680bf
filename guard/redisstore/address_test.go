package redisstore

import (
	"fmt"
	"strings"
	"testing"
)

func TestAddresses(t *testing.T) {
	sentinel := Sentinel{Master: "m", Password: "other"}
	for address, want := range map[Address]string{
		{URL: "redis://a"}:                                         "[a:6379] []",
		{URL: "unix://:hush@/run/redis.sock"}:                      "[/run/redis.sock] [hush]",
		{URL: "REDISS://u:h,u@sh@a:1, [::1]:2,c/0?pool_size=2"}:    "[a:1 [::1]:2 c:6379] [h,u@sh]",
		{URL: "redis://:hush%2F@a,b:1/3", Sentinel: sentinel}:      "[a:26379 b:1] [hush/ other]",
		{URL: "redis://:hush@a,b/3"}:                               "only the database 0",
		{URL: "redis://:hush@a,"}:                                  "is not like",
		{URL: "redis://:hush@a:1,redis://:hush@b:1"}:               "is not like",
		{URL: "redis://:hush@a:1;b:1"}:                             "is not like",
		{URL: "redis://:hush/hush@a"}:                              "is not like",
		{URL: "redis://:hush@a?addr=b:1"}:                          "commas between several hosts",
		{URL: "redis://a", Sentinel: Sentinel{Password: "hush"}}:   "master's name",
		{URL: "redis://a", Sentinel: Sentinel{"m", "watcher", ""}}: "no password",
		{URL: "redis://a", CAFile: "ca.pem"}:                       "rediss://",
	} {
		_, hosts, err := address.parse()
		got := fmt.Sprint(hosts, address.Passwords())
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || err != nil && strings.Contains(got, "hush") {
			t.Errorf("%v: got %s, want %s", address, got, want)
		}
	}
}
