// Package tools finds the programs that tests need: on PATH, or else in the
// user's cache, into which it installs pinned versions.
package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

const (
	// KubernetesVariable names another version of Kubernetes to test on.
	KubernetesVariable = "KUBERNETES_VERSION"
	usualKubernetes    = "1.34.3"
	etcdVersion        = "3.4.16"
	prometheusVersion  = "2.42.0"
	traefikVersion     = "3.7.1"
)

// bundle is a set of programs that are installed together, by the first of
// these means that is at hand.
type bundle struct {
	name     string
	programs []string
	conda    []string
	module   string
	// debian is a package that is unpacked, not installed.
	debian   string
	releases []release
	// exact means that a program on PATH will not do.
	exact bool
}

// KubernetesVersion returns the version that is installed for the tests.
func KubernetesVersion() string {
	return strings.TrimPrefix(cmp.Or(os.Getenv(KubernetesVariable), usualKubernetes), "v")
}

func bundles() []bundle {
	kubernetesVersion := KubernetesVersion()
	kubernetes := bundle{
		exact:    os.Getenv(KubernetesVariable) != "",
		name:     "kubernetes-" + kubernetesVersion,
		programs: []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy", "kubectl"},
		conda:    []string{"kubernetes-server=" + kubernetesVersion, "kubernetes-client=" + kubernetesVersion},
	}
	for _, program := range kubernetes.programs {
		url := fmt.Sprintf("https://dl.k8s.io/release/v%s/bin/linux/%s/%s", kubernetesVersion, runtime.GOARCH, program)
		kubernetes.releases = append(kubernetes.releases, release{program, url, url + ".sha256"})
	}
	etcd := "https://github.com/etcd-io/etcd/releases/download/v" + etcdVersion
	prometheus := "https://github.com/prometheus/prometheus/releases/download/v" + prometheusVersion
	monitoring := bundle{name: "prometheus-" + prometheusVersion, programs: []string{"promtool", "prometheus"}, debian: "prometheus"}
	for _, program := range monitoring.programs {
		url := fmt.Sprintf("%s/prometheus-%s.linux-%s.tar.gz", prometheus, prometheusVersion, runtime.GOARCH)
		monitoring.releases = append(monitoring.releases, release{program, url, prometheus + "/sha256sums.txt"})
	}
	traefik := "https://github.com/traefik/traefik/releases/download/v" + traefikVersion + "/traefik_v" + traefikVersion
	return []bundle{
		kubernetes,
		monitoring,
		{name: "etcd-" + etcdVersion, programs: []string{"etcd"}, conda: []string{"etcd=" + etcdVersion}, releases: []release{
			{"etcd", fmt.Sprintf("%s/etcd-v%s-linux-%s.tar.gz", etcd, etcdVersion, runtime.GOARCH), etcd + "/SHA256SUMS"},
		}},
		{name: "traefik-" + traefikVersion, programs: []string{"traefik"}, conda: []string{"traefik=" + traefikVersion}, releases: []release{
			{"traefik", traefik + "_linux_" + runtime.GOARCH + ".tar.gz", traefik + "_checksums.txt"},
		}},
		{name: "nginx", programs: []string{"nginx"}, debian: "nginx"},
		// Debian's build of it reads its templates from a fixed path, and cannot be unpacked elsewhere.
		{name: "alertmanager-0.28.1", programs: []string{"alertmanager"}, module: "github.com/prometheus/alertmanager/cmd/alertmanager@v0.28.1"},
		{name: "helm-4.2.0", programs: []string{"helm"}, conda: []string{"kubernetes-helm=4.2.0"}, module: "helm.sh/helm/v4/cmd/helm@v4.2.0"},
		{
			name: "golangci-lint-2.12.2", programs: []string{"golangci-lint"}, conda: []string{"golangci-lint=2.12.2"},
			module: "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2",
		},
		{name: "actionlint-1.7.12", programs: []string{"actionlint"}, conda: []string{"actionlint=1.7.12"}, module: "github.com/rhysd/actionlint/cmd/actionlint@v1.7.12"},
		{name: "controller-gen-0.23.0", programs: []string{"controller-gen"}, module: "sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0", exact: true},
		{name: "nfpm-2.48.0", programs: []string{"nfpm"}, module: "github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0"},
		{name: "ec2-metadata-mock-1.13.0", programs: []string{"ec2-metadata-mock"}, module: "github.com/aws/amazon-ec2-metadata-mock/cmd/ec2-metadata-mock@v1.13.0"},
	}
}

// Find returns the path of a program, installing it first if need be.
func Find(ctx context.Context, program string) (string, error) {
	i := slices.IndexFunc(bundles(), func(b bundle) bool { return slices.Contains(b.programs, program) })
	if i < 0 {
		return "", fmt.Errorf("%s is not a program that the tests use", program)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	return bundles()[i].find(ctx, filepath.Join(cache, "lastcall"), program)
}

func (b bundle) find(ctx context.Context, cache, program string) (string, error) {
	// A lone kubectl on PATH may be of any version, so a bundle counts only whole.
	missing := func(p string) bool {
		_, err := exec.LookPath(p)
		return err != nil && p != "kubelet" && p != "kube-proxy"
	}
	if !b.exact && !slices.ContainsFunc(b.programs, missing) {
		if path, err := exec.LookPath(program); err == nil {
			return path, nil
		}
	}
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	dir := filepath.Join(cache, b.name)
	lock, err := os.Create(dir + ".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}

	path, complete := filepath.Join(dir, "bin", program), filepath.Join(dir, "complete")
	exists := func(path string) bool { _, err := os.Stat(path); return err == nil }
	if exists(complete) && exists(path) {
		return path, nil
	}
	fmt.Fprintf(os.Stderr, "installing %s into %s\n", b.name, dir)
	if err := errors.Join(os.RemoveAll(dir), b.install(ctx, dir)); err != nil {
		return "", fmt.Errorf("install %s, or put %v on PATH: %w", b.name, b.programs, err)
	}
	return path, os.WriteFile(complete, nil, 0o644)
}

func (b bundle) install(ctx context.Context, dir string) error {
	for _, conda := range []string{"micromamba", "mamba", "conda"} {
		if _, err := exec.LookPath(conda); err == nil && len(b.conda) > 0 {
			args := append([]string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}, b.conda...)
			return run(exec.CommandContext(ctx, conda, args...))
		}
	}
	if b.module != "" {
		cmd := exec.CommandContext(ctx, "go", "install", "-trimpath", b.module)
		cmd.Env = append(os.Environ(), "GOBIN="+filepath.Join(dir, "bin"), "CGO_ENABLED=0")
		return run(cmd)
	}
	if _, err := exec.LookPath("apt-get"); err == nil && b.debian != "" {
		// Later Debians split the package, and the release is then the way.
		if run(exec.CommandContext(ctx, "sh", "-ec", unpackDebian, "sh", dir, b.debian, strings.Join(b.programs, " "))) == nil {
			return nil
		}
	}
	if len(b.releases) == 0 {
		return errors.New("no means to install it has worked")
	}
	for _, r := range b.releases {
		if err := r.download(ctx, filepath.Join(dir, "bin")); err != nil {
			return err
		}
	}
	return nil
}

// unpackDebian needs no root, as it keeps apt's lists to itself.
const unpackDebian = `mkdir -p "$1/bin" "$1/apt/lists/partial" && cd "$1/apt"
apt="apt-get -qq -o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD"
$apt update && $apt download "$2" && dpkg -x ./*.deb .
for program in $3; do mv usr/*bin/"$program" ../bin/; done
cd .. && rm -r apt`

func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}
