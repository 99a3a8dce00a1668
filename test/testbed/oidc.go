package testbed

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"
)

// OIDC is a mock OpenID Connect provider on loopback, with a private CA. It knows
// the authorization code flow, insists on PKCE, and shows no login page.
type OIDC struct {
	Issuer, ClientID, ClientSecret, CAFile string
	// Down makes it answer 503.
	Down atomic.Bool

	server *httptest.Server
	key    *rsa.PrivateKey

	mu     sync.Mutex
	claims map[string]any
	grants map[string]oidcGrant
}

type oidcGrant struct {
	request url.Values
	claims  map[string]any
}

// StartOIDC starts a provider that ends with the test.
func StartOIDC(t testing.TB) *OIDC {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	o := &OIDC{ClientID: "runnel-test", ClientSecret: rand.Text(), CAFile: filepath.Join(t.TempDir(), "ca.pem"), key: key, grants: map[string]oidcGrant{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /.well-known/openid-configuration", o.describe)
	mux.HandleFunc("GET /keys", o.keys)
	mux.HandleFunc("GET /authorize", o.authorize)
	mux.HandleFunc("POST /token", o.token)
	o.server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if o.Down.Load() {
			http.Error(w, "down", http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(o.server.Close)
	o.Issuer = o.server.URL
	if err := os.WriteFile(o.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: o.server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	return o
}

// SignInAs sets the claims of later ID tokens, which override the provider's own. With
// none, the user declines.
func (o *OIDC) SignInAs(claims map[string]any) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.claims = claims
}

// Browser returns a client that trusts the provider, keeps cookies and follows redirects.
func (o *OIDC) Browser() *http.Client {
	jar, _ := cookiejar.New(nil) // it has no error to give
	return &http.Client{Transport: o.server.Client().Transport, Jar: jar}
}

func (o *OIDC) describe(w http.ResponseWriter, _ *http.Request) {
	_ = json.NewEncoder(w).Encode(map[string]any{
		"issuer": o.Issuer, "authorization_endpoint": o.Issuer + "/authorize", "token_endpoint": o.Issuer + "/token",
		"jwks_uri": o.Issuer + "/keys", "id_token_signing_alg_values_supported": []string{"RS256"},
	})
}

func (o *OIDC) keys(w http.ResponseWriter, _ *http.Request) {
	key := map[string]string{"kty": "RSA", "alg": "RS256", "e": "AQAB", "n": base64.RawURLEncoding.EncodeToString(o.key.N.Bytes())}
	_ = json.NewEncoder(w).Encode(map[string]any{"keys": []any{key}})
}

func (o *OIDC) authorize(w http.ResponseWriter, r *http.Request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	q := r.URL.Query()
	back := url.Values{"state": {q.Get("state")}, "iss": {o.Issuer}}
	switch {
	case q.Get("client_id") != o.ClientID || q.Get("response_type") != "code" || q.Get("code_challenge_method") != "S256" || q.Get("nonce") == "":
		back.Set("error", "invalid_request")
	case o.claims == nil:
		back.Set("error", "access_denied")
	default:
		back.Set("code", rand.Text())
		o.grants[back.Get("code")] = oidcGrant{q, o.claims}
	}
	http.Redirect(w, r, q.Get("redirect_uri")+"?"+back.Encode(), http.StatusFound)
}

func (o *OIDC) token(w http.ResponseWriter, r *http.Request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	grant, ok := o.grants[r.FormValue("code")]
	delete(o.grants, r.FormValue("code"))
	id, secret, _ := r.BasicAuth()
	if !ok || id != o.ClientID || secret != o.ClientSecret || r.FormValue("redirect_uri") != grant.request.Get("redirect_uri") ||
		oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) != grant.request.Get("code_challenge") {
		w.WriteHeader(http.StatusBadRequest)
		_ = json.NewEncoder(w).Encode(map[string]string{"error": "invalid_grant"})
		return
	}
	claims := jwt.MapClaims{"iss": o.Issuer, "aud": o.ClientID, "exp": time.Now().Add(time.Minute).Unix(), "nonce": grant.request.Get("nonce")}
	maps.Copy(claims, grant.claims)
	signed, err := jwt.NewWithClaims(jwt.SigningMethodRS256, claims).SignedString(o.key)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_ = json.NewEncoder(w).Encode(map[string]string{"access_token": rand.Text(), "token_type": "Bearer", "id_token": signed})
}
