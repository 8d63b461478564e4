<domain type='kvm'>
  <name>app</name>
  <uuid>5ab00000-0000-4000-8000-0000000000aa</uuid>
  <memory unit='MiB'>192</memory>
  <devices>
    <disk type='file' device='disk'><source file='/shared/app.qcow2'/><target dev='vda'/></disk>
  </devices>
</domain>
