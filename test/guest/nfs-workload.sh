# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# In the guest: nfs-workload.sh DIRECTORY VERSION tries what programs do on an NFS mount. Beside the
# new DIRECTORY, `crowd` has 10,000 entries. Nothing is read back from the client's cache.
set -eu -o pipefail
tree=$(realpath "$(dirname "$0")/../..")
mkdir "$1" && cd "$1"
forget() { sync && echo 3 > /proc/sys/vm/drop_caches; }

sizes=(1 1001 3001 4097 70001 1048579)
head -c 1048579 /dev/urandom > /run/random
for size in "${sizes[@]}"; do
    dd if=/run/random of="direct-$size" bs="$size" count=1 oflag=direct status=none
    head -c "$size" /run/random > "buffered-$size"
done
target=$(printf %04095d 7)
ln -s "$target" link
tar -C "$tree" -cf /run/tree.tar include drivers
tar -xf /run/tree.tar
forget

for size in "${sizes[@]}"; do
    dd if="buffered-$size" bs="$size" count=1 iflag=direct status=none | cmp - <(head -c "$size" /run/random)
    cmp "direct-$size" <(head -c "$size" /run/random)
done
[ "$(readlink link)" = "$target" ]
diff -r include "$tree/include" && diff -r drivers "$tree/drivers"
# Unlike find, this asks for no entry's attributes.
[ "$(printf '%s\n' ../crowd/* | sort -u | wc -l)" = 10000 ]
fio --name=mixed --size=4M --rw=randwrite --bsrange=512-256k --bs_unaligned --direct=1 \
    --ioengine=libaio --iodepth=8 --verify=crc32c --verify_state_save=0 --output=/run/fio.txt ||
    { cat /run/fio.txt && exit 1; }

if [ "$2" != 3 ]; then
    # Two owners, so that the second is refused, and is let in once the first has gone.
    flock lock bash -c '! flock --nonblock lock true'
    flock --nonblock lock true
fi
echo "all well"
