package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/stateengine/stateengine/internal/sandbox/wire"
)

// The files and sockets in the private state folder.
const (
	certificateFile    = "serving.crt"
	servingKeyFile     = "serving.key"
	signingKeyFile     = "service-accounts.key"
	tokenFile          = "tokens.csv"
	egressFile         = "egress.yaml"
	schedulerFile      = "scheduler.yaml"
	etcdSocket         = "etcd.sock"
	etcdPeerSocket     = "etcd-peer.sock"
	controlSocket      = "control.sock"
	unansweredSocket   = "the-sandbox-dials-nothing" // shows in the errors of webhooks and pods/log
	controllersMaxRate = "2000"
)

// egressConfig routes all that the API server would dial (nodes, pods,
// webhooks, aggregated APIs) to a socket that nothing listens on.
const egressConfig = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %[1]q}}}
- name: controlplane
  connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %[1]q}}}
`

const schedulerConfig = `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %q, qps: %[2]s, burst: %[2]s}
leaderElection: {leaderElect: false}
podInitialBackoffSeconds: 1
podMaxBackoffSeconds: 1
`

func (s *Sandbox) writeServerFiles() error {
	for name, content := range map[string]string{
		certificateFile: s.credentials.certificate,
		servingKeyFile:  s.credentials.servingKey,
		signingKeyFile:  s.credentials.signingKey,
		tokenFile:       s.credentials.token + ",sandbox-admin,sandbox-admin,system:masters\n",
		// The path is relative to the server's working folder, the private one.
		egressFile:    fmt.Sprintf(egressConfig, unansweredSocket),
		schedulerFile: fmt.Sprintf(schedulerConfig, s.Kubeconfig(), controllersMaxRate),
	} {
		if err := os.WriteFile(s.state.file(name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sandbox) socketURL(name string) string {
	return "unix://" + filepath.ToSlash(s.state.socket(name))
}

// etcdFlags open no port: the private folder's mode is etcd's access control.
func (s *Sandbox) etcdFlags() []string {
	clients, peers := s.socketURL(etcdSocket), s.socketURL(etcdPeerSocket)
	return []string{
		"--name=sandbox",
		"--data-dir=" + s.state.file("etcd"),
		"--listen-client-urls=" + clients,
		"--advertise-client-urls=" + clients,
		"--listen-peer-urls=" + peers,
		"--initial-advertise-peer-urls=" + peers,
		"--initial-cluster=sandbox=" + peers,
		"--enable-grpc-gateway=false",
		"--unsafe-no-fsync",
		"--log-level=error",
	}
}

func (s *Sandbox) apiServerFlags() []string {
	return []string{
		"--etcd-servers=" + s.socketURL(etcdSocket),
		"--bind-address=" + loopback,
		"--advertise-address=" + loopback,
		"--secure-port=" + strconv.Itoa(s.port),
		"--cert-dir=" + s.state.file(""),
		"--tls-cert-file=" + s.state.file(certificateFile),
		"--tls-private-key-file=" + s.state.file(servingKeyFile),
		"--token-auth-file=" + s.state.file(tokenFile),
		"--anonymous-auth=false",
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + s.state.file(signingKeyFile),
		"--service-account-signing-key-file=" + s.state.file(signingKeyFile),
		"--service-cluster-ip-range=" + wire.ServiceRange,
		"--egress-selector-config-file=" + s.state.file(egressFile),
		// A loopback address is not a valid endpoint for the kubernetes Service.
		"--endpoint-reconciler-type=none",
		// Nothing would remove the not-ready taint from a new node.
		"--disable-admission-plugins=TaintNodesByCondition",
		"--allow-privileged",
		"--profiling=false",
	}
}

func (s *Sandbox) controllerManagerFlags() []string {
	return []string{
		"--kubeconfig=" + s.Kubeconfig(),
		"--secure-port=0",
		"--leader-elect=false",
		// The nodes send no heartbeats, and no volume needs attaching.
		"--controllers=*,-node-lifecycle-controller,-persistentvolume-attach-detach-controller",
		"--root-ca-file=" + s.state.file(certificateFile),
		"--service-account-private-key-file=" + s.state.file(signingKeyFile),
		// The default is a system folder, which it would create and watch.
		"--flex-volume-plugin-dir=" + s.state.file("volume-plugins"),
		"--kube-api-qps=" + controllersMaxRate,
		"--kube-api-burst=" + controllersMaxRate,
		"--concurrent-deployment-syncs=20",
		"--concurrent-replicaset-syncs=20",
		"--concurrent-statefulset-syncs=10",
		"--concurrent-job-syncs=10",
		"--concurrent-service-endpoint-syncs=20",
		"--concurrent-gc-syncs=40",
		// Deleting a namespace costs a request for every kind; done many at a
		// time, that would crowd out the work someone is waiting for.
		"--concurrent-namespace-syncs=2",
		"--pvclaimbinder-sync-period=1s",
		"--horizontal-pod-autoscaler-sync-period=2s",
	}
}

func (s *Sandbox) schedulerFlags() []string {
	return []string{
		"--config=" + s.state.file(schedulerFile),
		"--secure-port=0",
		// A pod for which the scheduler has missed an event, such as the binding of its PVC, would wait for five minutes.
		"--pod-max-in-unschedulable-pods-duration=5s",
	}
}
