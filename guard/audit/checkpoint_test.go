package audit_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/hmac"
	cryptorand "crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/internal/test/benchpair"
)

var (
	signingKey = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{1}, ed25519.SeedSize))
	otherKey   = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{2}, ed25519.SeedSize))
	publicOnly = audit.VerifyOptions{PublicKey: signingKey.Public().(ed25519.PublicKey)}
)

func openSigned(tb testing.TB, path string) *audit.File {
	tb.Helper()
	log, err := audit.Open(path, &audit.FileOptions{Key: testKey, SigningKey: signingKey})
	must(tb, err)
	tb.Cleanup(func() { must(tb, log.Close()) })
	return log
}

// runSigned is the life of one server for each group of tools. It returns the log's lines.
func runSigned(t *testing.T, path string, groups ...string) []string {
	t.Helper()
	for _, tools := range groups {
		log := openSigned(t, path)
		write(t, log, tools)
		must(t, log.Close())
	}
	return linesOf(read(t, path))
}

// wantSigned verifies with the public key alone, and with both keys.
func wantSigned(t *testing.T, checkpoints, unsigned, adopted int, texts ...string) {
	t.Helper()
	for _, key := range [][]byte{nil, testKey} {
		s, err := verify(audit.VerifyOptions{Key: key, PublicKey: publicOnly.PublicKey}, texts...)
		if err != nil || s.Checkpoints != checkpoints || s.Unsigned != unsigned || s.Adopted != adopted {
			t.Fatalf("got %v and error %v, want %d checkpoints, %d unsigned and %d adopted in:\n%.4000s", s, err, checkpoints, unsigned, adopted, texts)
		}
	}
}

var (
	seqField  = regexp.MustCompile(`"seq":\d+`)
	prevField = regexp.MustCompile(`"prev":"\w*"`)
)

// rechain does what a holder of the HMAC key can: it makes any lines a sound chain.
func rechain(t *testing.T, lines ...string) string {
	t.Helper()
	var text, prev string
	for i, line := range lines {
		body := line[:strings.LastIndex(line, `,"hash":"`)]
		body = prevField.ReplaceAllString(seqField.ReplaceAllString(body, fmt.Sprintf(`"seq":%d`, i+1)), `"prev":"`+prev+`"`)
		mac := hmac.New(sha256.New, testKey)
		mac.Write([]byte(body))
		prev = hex.EncodeToString(mac.Sum(nil))
		text += body + `,"hash":"` + prev + "\"}\n"
	}
	wantIntact(t, testKey, len(lines), 0, text)
	return text
}

func TestCheckpointsShowWhatAHolderOfTheHMACKeyForges(t *testing.T) {
	lines := runSigned(t, newPath(t), "a b", "c d")
	wantSigned(t, 2, 0, 0, rechain(t, lines...))
	wantSigned(t, 2, 0, 0, "\ufeff"+strings.ReplaceAll(strings.Join(lines, ""), "\n", "\r\n"))
	for i := range lines {
		checkpoint := i/3*3 + 3
		edited := slices.Clone(lines)
		edited[i] = strings.Replace(edited[i], `"caller":""`, `"caller":"x"`, 1)
		wantBroken(t, publicOnly, checkpoint, "checkpoint", rechain(t, edited...))
		wantBroken(t, publicOnly, checkpoint, "checkpoint", strings.Join(edited, ""))
		if i > 0 {
			wantBroken(t, publicOnly, checkpoint+1, "checkpoint", rechain(t, slices.Insert(slices.Clone(lines), i, lines[1])...))
		}
	}
	wantBroken(t, publicOnly, 2, "checkpoint", rechain(t, slices.Delete(slices.Clone(lines), 1, 2)...))
	wantBroken(t, publicOnly, 5, "checkpoint", rechain(t, slices.Delete(slices.Clone(lines), 2, 3)...))
	wantBroken(t, publicOnly, 5, "without a checkpoint", rechain(t, lines[0], lines[1], lines[3], lines[4]))
	wantBroken(t, audit.VerifyOptions{PublicKey: otherKey.Public().(ed25519.PublicKey)}, 3, "another key", strings.Join(lines, ""))
	wantSigned(t, 2, 1, 0, rechain(t, append(lines, lines[1])...))
}

func TestEveryByteIsSignedButTheLastHash(t *testing.T) {
	text := strings.Join(runSigned(t, newPath(t), "a", "b"), "")
	for i := range len(text) - len(`"}`+"\n") - 2*sha256.Size {
		changed := []byte(text)
		changed[i] ^= 1
		if s, err := verify(publicOnly, string(changed)); err == nil && s.Unsigned == 0 {
			t.Fatalf("a change after %q passed", text[max(0, i-40):i])
		}
	}
	smuggled := text[:len(text)-len(`"}`+"\n")-10] + `","x":"abc"}` + "\n"
	wantBroken(t, publicOnly, 4, "changed", smuggled)
}

func TestAHeadCountsOnlyOnceItIsSigned(t *testing.T) {
	path := newPath(t)
	runSigned(t, path, "a")
	log := openSigned(t, path)
	write(t, log, "b")
	opts := publicOnly
	var err error
	opts.Head, err = log.Head()
	must(t, err)
	wantBroken(t, opts, 4, "no checkpoint signs record 3", read(t, path))
	must(t, log.Close())
	_, err = verify(opts, read(t, path))
	must(t, err)
}

func TestCheckpointsComeAtIntervals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		log := openSigned(t, path)
		write(t, log, "a b")
		time.Sleep(time.Minute + time.Second)
		wantSigned(t, 1, 0, 0, read(t, path))
		time.Sleep(time.Hour)
		write(t, log, strings.Repeat("c ", 1001))
		wantSigned(t, 2, 1, 0, read(t, path))
		time.Sleep(time.Minute + time.Second)
		must(t, log.Close())
		wantSigned(t, 3, 0, 0, read(t, path))
	})
}

func TestARecordChangedBeforeItsCheckpointIsNotSigned(t *testing.T) {
	for _, forgetful := range []bool{false, true} {
		path := newPath(t)
		log := openSigned(t, path)
		write(t, log, "a b")
		forged := rechain(t, linesOf(strings.Replace(read(t, path), `"tool":"a"`, `"tool":"forged"`, 1))...)
		if forgetful { // as after a crash, with only the head file to go by
			crashed := newPath(t)
			save(t, headPath(crashed), read(t, headPath(path)))
			save(t, crashed, forged)
			path, log = crashed, openSigned(t, crashed)
		} else {
			save(t, path, forged)
			must(t, os.Remove(headPath(path)))
		}
		must(t, log.Close())
		wantBroken(t, publicOnly, 3, "records 1 to 2 are not as", read(t, path))
	}
}

func TestASavedSpanNeedsTheSigningKey(t *testing.T) {
	path := newPath(t)
	forger, err := audit.Open(path, &audit.FileOptions{Key: testKey, SigningKey: otherKey})
	must(t, err)
	defer forger.Close()
	write(t, forger, "a b")
	runSigned(t, path, "")
	wantSigned(t, 1, 0, 2, read(t, path))
}

func TestAnOlderLogIsAdopted(t *testing.T) {
	path := newPath(t)
	run(t, path, testKey, "a b")
	save(t, path, read(t, path)+`{"v":1,"seq":3,"id`)
	runSigned(t, path, "c")
	wantSigned(t, 2, 0, 2, read(t, path))
	run(t, path, testKey, "d")
	wantSigned(t, 2, 1, 2, read(t, path))
	must(t, os.Remove(headPath(path)))
	runSigned(t, path, "")
	wantSigned(t, 3, 0, 3, read(t, path))
}

func TestANewSigningKeyNeedsANewFile(t *testing.T) {
	path, opts := newPath(t), &audit.FileOptions{Key: testKey, SigningKey: otherKey}
	runSigned(t, path, "a")
	_, err := audit.Open(path, opts)
	wantError(t, err, "signed with another key")
	rotate(t, path, ".1")
	log, err := audit.Open(path, opts)
	must(t, err)
	write(t, log, "b")
	must(t, log.Close())
	_, err = verify(audit.VerifyOptions{PublicKey: otherKey.Public().(ed25519.PublicKey)}, read(t, path))
	must(t, err)
}

func TestKilledBeforeTheHeadFileAndThenRotated(t *testing.T) {
	path, crashed := newPath(t), newPath(t)
	log := openSigned(t, path)
	write(t, log, "a")
	head := read(t, headPath(path))[:96]
	write(t, log, "b")
	save(t, headPath(crashed), head+read(t, headPath(path))[96:])
	runSigned(t, crashed, "c")
	wantSigned(t, 2, 1, 0, read(t, path), read(t, crashed))
}

func TestWritersRotationsAndCrashesLeaveAllSigned(t *testing.T) {
	for seed := range uint64(20) {
		random, path := rand.New(rand.NewPCG(seed, 0)), newPath(t)
		writers, texts, written := []*audit.File{openSigned(t, path), openSigned(t, path)}, []string{}, 0
		for range 40 {
			switch i := random.IntN(2); random.IntN(8) {
			case 0:
				must(t, writers[i].Close())
				writers[i] = openSigned(t, path)
			case 1: // a crash, since the old writer is never used again
				writers[i] = openSigned(t, path)
			case 2:
				write(t, writers[i], "call")
				texts, written = append(texts, read(t, rotate(t, path, fmt.Sprint(".", len(texts))))), written+1
			default:
				write(t, writers[i], "call")
				written++
			}
		}
		write(t, writers[0], "call")
		must(t, writers[1].Close())
		texts = append(texts, read(t, path))
		wantSigned(t, strings.Count(strings.Join(texts, ""), "\n")-written-1, 0, 0, texts...)
		for _, text := range texts[1:] {
			_, err := verify(publicOnly, text)
			must(t, err)
		}
	}
}

// This checks the sample as docs/audit.md describes it, without the package.
func TestSignedSampleFollowsTheDocumentedFormat(t *testing.T) {
	key, err := audit.LoadPublicKey("testdata/v1-signed.pub")
	must(t, err)
	text, span, checkpoints := read(t, "testdata/v1-signed.jsonl"), "", 0
	for _, line := range linesOf(text) {
		var record struct {
			Checkpoint struct{ SHA256 string }
			Signature  string
		}
		must(t, json.Unmarshal([]byte(line), &record))
		if signed, _, ok := strings.Cut(line, `,"signature":"`); ok {
			signature, err := hex.DecodeString(record.Signature)
			must(t, err)
			if record.Checkpoint.SHA256 != fmt.Sprintf("%x", sha256.Sum256([]byte(span))) || !ed25519.Verify(key, []byte("mcpguard audit checkpoint\n"+signed), signature) {
				t.Errorf("not as documented: %s", line)
			}
			span, checkpoints = "", checkpoints+1
		}
		span += line
	}
	if s, err := verify(audit.VerifyOptions{PublicKey: key}, text); err != nil || s.Checkpoints != 2 || checkpoints != 2 {
		t.Errorf("got %v and error %v", s, err)
	}
}

func TestKeyFiles(t *testing.T) {
	asPEM := func(kind string) func([]byte, error) string {
		return func(der []byte, err error) string {
			must(t, err)
			return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
		}
	}
	path, private := newPath(t), asPEM("PRIVATE KEY")(x509.MarshalPKCS8PrivateKey(signingKey))
	for _, text := range []string{private, "\ufeff" + strings.ReplaceAll(private, "\n", "\r\n"), " \n" + strings.TrimSpace(private)} {
		save(t, path, text)
		if key, err := audit.LoadSigningKey(path); err != nil || !key.Equal(signingKey) {
			t.Errorf("%q: %v", text, err)
		}
	}
	_, err := audit.LoadPublicKey(path)
	wantError(t, err, `"PRIVATE KEY" where a "PUBLIC KEY" is needed`)
	curve, err := ecdsa.GenerateKey(elliptic.P256(), cryptorand.Reader)
	must(t, err)
	for text, want := range map[string]string{"": "not a PEM file", asPEM("PRIVATE KEY")(x509.MarshalPKCS8PrivateKey(curve)): "not an Ed25519 key"} {
		save(t, path, text)
		_, err = audit.LoadSigningKey(path)
		wantError(t, err, want)
	}
	_, err = audit.Open(newPath(t), &audit.FileOptions{SigningKey: signingKey[:32]})
	wantError(t, err, "has 32 bytes")
	_, err = verify(audit.VerifyOptions{PublicKey: []byte("short")}, "")
	wantError(t, err, "has 5 bytes")
}

func BenchmarkSignedWrite(b *testing.B) {
	signed, plain := openSigned(b, newPath(b)), open(b, newPath(b), testKey)
	benchpair.Compare(b, func() { write(b, signed, "query") }, func() { write(b, plain, "query") })
}
