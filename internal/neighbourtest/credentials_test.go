package neighbourtest

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/internal/testkit"
)

// gatekeeper stands in for an authenticator: it lets one token in, as the sandbox's own.
type gatekeeper struct {
	valid atomic.Pointer[string]
	// atWrite is called before each write is judged.
	atWrite func()
}

// engine returns an engine that has no credential but what logIn sets.
func (k *gatekeeper) engine(e *testkit.Env, valid string, logIn func(*rest.Config)) *engine.Engine {
	k.valid.Store(&valid)
	config := rest.AnonymousClientConfig(e.Config)
	logIn(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return testkit.Transport(func(r *http.Request) (*http.Response, error) {
			if k.atWrite != nil && testkit.RequestOf(r).Write {
				k.atWrite()
			}
			if r.Header.Get("Authorization") == "Bearer "+*k.valid.Load() {
				r = r.Clone(r.Context())
				r.Header.Set("Authorization", "Bearer "+e.Config.BearerToken)
			}
			return next.RoundTrip(r)
		})
	})
	config.Wrap(e.Requests.Wrap)
	eng, err := engine.NewForConfig(config, defaults)
	e.Must(err)
	return eng
}

func TestTheAuthProviderOIDCLogsIn(t *testing.T) {
	e := testkit.New(t)
	claims := fmt.Appendf(nil, `{"exp": %d}`, time.Now().Add(time.Hour).Unix())
	token := "e30." + base64.RawURLEncoding.EncodeToString(claims) + ".e30"
	_, err := new(gatekeeper).engine(e, token, func(config *rest.Config) {
		settings := map[string]string{"idp-issuer-url": e.Config.Host, "client-id": e.Namespace, "id-token": token}
		config.AuthProvider = &clientcmdapi.AuthProviderConfig{Name: "oidc", Config: settings}
	}).Apply(t.Context(), e.Graph(testkit.ConfigMap("a", "1")))
	e.Must(err)
}

func TestATokenThatIsRevokedDuringARunIsRenewed(t *testing.T) {
	const printToken = `printf '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "%s"}}' "$(cat "$0")"`
	for name, logIn := range map[string]func(config *rest.Config, file string){
		"exec plugin": func(config *rest.Config, file string) {
			config.ExecProvider = &clientcmdapi.ExecConfig{
				APIVersion: "client.authentication.k8s.io/v1", Command: "sh", Args: []string{"-c", printToken, file},
				InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
			}
		},
		"token file": func(config *rest.Config, file string) { config.BearerTokenFile = file },
	} {
		t.Run(name, func(t *testing.T) {
			e, file := testkit.New(t), filepath.Join(t.TempDir(), "token")
			e.Must(os.WriteFile(file, []byte("first"), 0o600))
			keeper := &gatekeeper{}
			keeper.atWrite = sync.OnceFunc(func() {
				if err := os.WriteFile(file, []byte("second"), 0o600); err != nil {
					t.Error(err)
				}
				keeper.valid.Store(new("second"))
			})
			_, err := keeper.engine(e, "first", func(config *rest.Config) { logIn(config, file) }).Apply(t.Context(), e.Graph(testkit.ConfigMap("a", "1")))
			e.Must(err)
		})
	}
}

func TestAWrongTokenFailsAfterOneRepeat(t *testing.T) {
	e := testkit.New(t)
	_, err := new(gatekeeper).engine(e, "right", func(config *rest.Config) { config.BearerToken = "wrong" }).Apply(t.Context(), e.Graph(testkit.ConfigMap("a", "1")))
	tries := map[string]int{}
	for _, request := range e.Requests.All() {
		tries[request.Path]++
	}
	// The two lists of a discovery are asked for together.
	if !apierrors.IsUnauthorized(err) || !maps.Equal(tries, map[string]int{"/api": 2, "/apis": 2}) {
		t.Errorf("got %v after %v, want a 401 after two tries of the discovery", err, e.Requests.All())
	}
}
