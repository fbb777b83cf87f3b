apiVersion: batch/v1
kind: Job
metadata: { name: migrate }
spec:
  ttlSecondsAfterFinished: 300
  template:
    metadata: { labels: { app: migrate } }
    spec:
      restartPolicy: OnFailure
      containers:
        - name: casekin
          args: [migrate]
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 1Gi }
