<domain type='kvm'>
  <name>db</name>
  <uuid>5ab00000-0000-4000-8000-0000000000bb</uuid>
  <memory unit='MiB'>192</memory>
  <devices>
    <disk type='file' device='disk'><source file='/shared/db.qcow2'/><target dev='vda'/></disk>
  </devices>
</domain>
