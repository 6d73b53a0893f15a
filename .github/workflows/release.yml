# Publishes a tag. Set the repository variable REGISTRY to the host of an OCI
# registry, and for any but GitHub's own the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: release
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]
permissions:
  contents: read
jobs:
  check:
    uses: ./.github/workflows/ci.yml
  publish:
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          # go.mod names the oldest that will do. This takes the latest patch release.
          go-version: "1.26"
          check-latest: true
      - run: sudo .ci/install
      - name: Log in to the registry
        env:
          LOGIN: ${{ secrets.REGISTRY_USER || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          : "${REGISTRY:?set the repository variable REGISTRY}"
          sudo buildah login --username "$LOGIN" --password-stdin "$REGISTRY" <<<"$PASSWORD"
          sudo "$(go run ./test/cmd/tool helm)" registry login --username "$LOGIN" --password-stdin "$REGISTRY" <<<"$PASSWORD"
      - name: Push the image and the chart
        run: |
          owner=$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}
          sudo env "PATH=$PATH" make publish VERSION="${GITHUB_REF_NAME#v}" IMAGE="$owner/lastcall" CHARTS="$owner/charts"
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          cd dist
          mapfile -t files < <(cut -d' ' -f3 SHA256SUMS)
          if [[ $GITHUB_REF_NAME == *-* ]]; then files+=(--prerelease); fi
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes SHA256SUMS "${files[@]}"
