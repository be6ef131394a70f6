name: soft_backup
source: soft_backup.py:SoftBackup
alpha: 1.0
