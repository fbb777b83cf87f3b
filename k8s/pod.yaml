# What every pod has in common. It meets the restricted Pod Security Standard.
apiVersion: apps/v1
kind: Deployment
metadata: { name: any }
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: casekin
          image: casekin
          envFrom:
            - configMapRef: { name: casekin }
            - secretRef: { name: casekin }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - { name: data, persistentVolumeClaim: { claimName: data } }
        - { name: scratch, emptyDir: {} }
