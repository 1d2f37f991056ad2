# shellcheck shell=bash
# Writes OCI archives whose bytes depend only on their contents. Needs neither root nor a network.

# Gives the script a directory, $work, that is removed when it ends.
make_work_directory() {
    umask 022
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
}

plain_tar() {
    LC_ALL=C tar --create --format=gnu --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner "$@"
}

# add_blob LAYOUT FILE TYPE: moves FILE into the layout, and prints the members of its descriptor.
add_blob() {
    local hex size
    hex=$(sha256sum <"$2" | cut -c1-64)
    size=$(stat -c %s "$2")
    mv "$2" "$1/blobs/sha256/$hex"
    printf '"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%s' "$3" "$hex" "$size"
}

# write_oci_archive ROOT NAME CONFIG OUTPUT: packs the tree ROOT as an image of one plain layer.
# CONFIG is the JSON object that says how to run it.
write_oci_archive() {
    local root=$1 name=$2 run=$3 output=$4 layout=$work/layout layer diff_id config manifest
    [[ $name =~ ^[][A-Za-z0-9._:/-]+$ ]] || die "\"$name\" is not an image name"
    mkdir -p "$layout/blobs/sha256" "$(dirname "$output")"

    plain_tar --file "$work/blob" --directory "$root" .
    layer=$(add_blob "$layout" "$work/blob" layer.v1.tar)
    diff_id=$(grep -o 'sha256:[0-9a-f]*' <<<"$layer")
    printf '{"architecture":"amd64","os":"linux","config":%s,"rootfs":{"type":"layers","diff_ids":["%s"]}}' \
        "$run" "$diff_id" >"$work/blob"
    config=$(add_blob "$layout" "$work/blob" config.v1+json)
    printf '{"schemaVersion":2,"mediaType":"%s","config":{%s},"layers":[{%s}]}' \
        application/vnd.oci.image.manifest.v1+json "$config" "$layer" >"$work/blob"
    manifest=$(add_blob "$layout" "$work/blob" manifest.v1+json)
    printf '{"schemaVersion":2,"manifests":[{%s,"annotations":{"%s":"%s","%s":"%s"}}]}' "$manifest" \
        io.containerd.image.name "$name" org.opencontainers.image.ref.name "$name" >"$layout/index.json"
    printf '{"imageLayoutVersion":"1.0.0"}' >"$layout/oci-layout"

    # The index comes first: zoned tells from an archive's first bytes whether it has changed.
    plain_tar --directory "$layout" index.json oci-layout blobs >"$output.partial"
    mv "$output.partial" "$output"
}
