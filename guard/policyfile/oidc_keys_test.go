package policyfile

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// A keyServer stands in for the network, so that tests can use synctest's clock.
type keyServer struct {
	t    *testing.T
	ring *keyring
	log  mcptest.Log

	mu       sync.Mutex
	keys     []jose.JSONWebKey
	trouble  string // "hangs", "fails" or ""
	requests int
}

// withKeyServer runs a test in a bubble, and lets the last fetch end.
func withKeyServer(t *testing.T, test func(*testing.T, *keyServer)) {
	synctest.Test(t, func(t *testing.T) {
		s := &keyServer{t: t}
		s.ring = &keyring{issuer: "https://id.test", client: issuerClient(s), logger: s.log.Logger()}
		test(t, s)
		time.Sleep(time.Minute)
	})
}

func (s *keyServer) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	s.requests++
	keys, trouble := s.keys, s.trouble
	s.mu.Unlock()
	switch trouble {
	case "hangs":
		<-r.Context().Done()
		return nil, r.Context().Err()
	case "fails":
		return nil, errors.New("connection refused")
	}
	w := httptest.NewRecorder()
	err := json.NewEncoder(w).Encode(map[string]any{"issuer": "https://id.test", "jwks_uri": "https://id.test/keys", "keys": keys})
	return w.Result(), err
}

func (s *keyServer) set(trouble string, keys ...signedBy) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trouble, s.keys = trouble, nil
	for _, signed := range keys {
		s.keys = append(s.keys, signed.key.Public())
	}
}

type signedBy struct {
	key   jose.JSONWebKey
	token *jose.JSONWebSignature
}

func (s *keyServer) newKey(id string) signedBy {
	private, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return s.sign(jose.ES256, jose.JSONWebKey{Key: private, KeyID: id})
}

func (s *keyServer) sign(algorithm jose.SignatureAlgorithm, key jose.JSONWebKey) signedBy {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, nil)
	if err != nil {
		s.t.Fatal(err)
	}
	signed, _ := signer.Sign([]byte("{}"))
	compact, _ := signed.CompactSerialize()
	token, err := jose.ParseSignedCompact(compact, algorithms)
	if err != nil {
		s.t.Fatal(err)
	}
	return signedBy{key, token}
}

const (
	verified = "<nil>"
	down     = "cannot be reached"
	unknown  = "no key"
)

func (s *keyServer) want(signed signedBy, want string, within time.Duration) {
	s.t.Helper()
	began := time.Now()
	_, err := s.ring.verify(s.t.Context(), signed.token)
	if took := time.Since(began); !strings.Contains(fmt.Sprint(err), want) || took > within {
		s.t.Errorf("got %v after %v, want %q within %v", err, took, want, within)
	}
}

func TestKnownKeysOutlastAnOutageAndDoNotQueue(t *testing.T) {
	withKeyServer(t, func(_ *testing.T, s *keyServer) {
		old, next := s.newKey("old"), s.newKey("next")
		s.set("", old)
		s.want(old, verified, 0)
		s.set("hangs")
		var wg sync.WaitGroup
		for range 50 {
			wg.Go(func() { s.want(next, down, 6*time.Second) })
		}
		time.Sleep(2 * time.Second)
		s.want(old, verified, 0)
		wg.Wait()
		for range 23 * 3 {
			time.Sleep(20 * time.Minute)
			s.want(old, verified, 0)
			s.want(next, down, time.Second)
		}
		s.want(s.newKey("old"), "signature is wrong", time.Second)
		time.Sleep(2 * time.Hour)
		s.want(old, down, time.Second)

		s.set("", next)
		time.Sleep(time.Minute)
		s.want(next, verified, 0)
		s.want(old, unknown, time.Second)
	})
}

func TestAWithdrawnKeyStopsCounting(t *testing.T) {
	withKeyServer(t, func(_ *testing.T, s *keyServer) {
		first, second, third := s.newKey("1"), s.newKey("2"), s.newKey("3")
		s.set("", first, second, third)
		s.want(first, verified, 0)

		s.set("", second, third)
		time.Sleep(16 * time.Minute)
		s.want(second, verified, 0)
		synctest.Wait()
		s.want(first, unknown, time.Second)

		s.set("", third)
		time.Sleep(61 * time.Minute) // with no token that would have had the keys fetched
		s.want(second, unknown, time.Second)

		s.set("hangs")
		time.Sleep(61 * time.Minute)
		s.want(third, verified, time.Second)
		s.want(third, verified, 0)
	})
}

func TestANewKeyCountsAtOnce(t *testing.T) {
	private, _ := rsa.GenerateKey(rand.Reader, 2048)
	withKeyServer(t, func(_ *testing.T, s *keyServer) {
		withRSA := s.sign(jose.RS256, jose.JSONWebKey{Key: private, KeyID: "rsa"})
		for _, signed := range []signedBy{s.newKey("1"), s.newKey("2"), s.newKey("2"), s.newKey(""), withRSA} {
			s.set("", signed)
			s.want(signed, verified, time.Second)
		}
	})
}

func TestCallersDoNotSetThePaceOfFetches(t *testing.T) {
	for trouble, want := range map[string]string{"": unknown, "fails": down} {
		withKeyServer(t, func(t *testing.T, s *keyServer) {
			s.set(trouble, s.newKey("1"))
			foreign := s.newKey("foreign")
			var wg sync.WaitGroup
			for range 1000 {
				wg.Go(func() { s.want(foreign, want, time.Second) })
				time.Sleep(10 * time.Millisecond)
			}
			wg.Wait()
			if s.requests > 22 || strings.Count(s.log.String(), "\n") > 1 {
				t.Errorf("in ten seconds: %d requests, and the log\n%s", s.requests, s.log.String())
			}
		})
	}
}

func TestTheLogOfRefusalsIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := &refusalLog{logger: slog.New(slog.NewTextHandler(&out, nil))}
		for n := range 100 {
			log.note(fmt.Errorf("reason %d", n))
		}
		time.Sleep(time.Minute)
		log.note(errors.New("reason 0"))
		if strings.Count(out.String(), "\n") != 21 || !strings.HasSuffix(out.String(), "left_out_before=80\n") {
			t.Error(out.String())
		}
	})
}

func TestKeysAreNotFetchedOverPlainHTTP(t *testing.T) {
	withKeyServer(t, func(t *testing.T, s *keyServer) {
		for address, requests := range map[string]int{"http://id.test/keys": 0, "https://id.test/keys": 1} {
			s.requests = 0
			if _, _ = fetchKeys(t.Context(), s.ring.client, address); s.requests != requests {
				t.Errorf("%s was asked %d times", address, s.requests)
			}
		}
	})
}
