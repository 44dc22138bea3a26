# There is no published image. Build one with litectrl, codex, git, the task's
# programs and a clone of your repository in /repo that user 1000 can write. Then:
#   kubectl create configmap litectrl-task --from-file=task.json=tasks/fix-lint.json
#   kubectl create secret generic openai --from-file=api-key=FILE
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: litectrl-state
spec:
  # SQLite and the run lock need one node and working file locks, so no NFS.
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: litectrl-fix-lint
spec:
  # Exit 75 and a killed pod are tried again. That is safe: the state is on the
  # volume, and a turn is never repeated. Kubernetes waits only minutes between
  # tries, so create the Job again after a longer wait for quota.
  backoffLimit: 8
  podFailurePolicy:
    rules:
      - action: Ignore # an eviction does not count as a try
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
      - action: FailJob # 1 stopped for good, 2 bad task, 3 the machine needs a fix
        onExitCodes:
          containerName: litectrl
          operator: In
          values: [1, 2, 3]
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 120 # time to save the patch
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: litectrl
          image: registry.example/your-image:tag
          # The default seccomp profile forbids the user namespaces of litectrl's
          # sandbox, so the pod is the sandbox, and "strict" does not apply. Checks still
          # see the patch as a commit. They and the model's commands can
          # reach the key, the state and the network: use a key with a spending
          # limit and a NetworkPolicy, and confirm the patch elsewhere with `check`.
          command:
            - sh
            - -ec
            - |
              codex login --with-api-key < /secret/api-key
              exec litectrl --task /task/task.json --repo /repo --base HEAD --external-sandbox --release
          env:
            - {name: HOME, value: /home/task}
            - {name: LITECTRL_MAX_DAILY_TOKENS, value: "2000000"}
            # So that git accepts /repo if another user owns it.
            - {name: GIT_CONFIG_COUNT, value: "1"}
            - {name: GIT_CONFIG_KEY_0, value: safe.directory}
            - {name: GIT_CONFIG_VALUE_0, value: /repo}
            - {name: LITECTRL_STATE_PATH, value: /state/state.sqlite}
            # On the volume too, so that the work of a killed turn is saved as a patch.
            - {name: LITECTRL_WORKSPACE_ROOT, value: /state/workspaces}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: home, mountPath: /home/task}
            - {name: task, mountPath: /task, readOnly: true}
            - {name: key, mountPath: /secret, readOnly: true}
      volumes:
        - name: state
          persistentVolumeClaim:
            claimName: litectrl-state
        - name: home
          emptyDir: {}
        - name: task
          configMap:
            name: litectrl-task
        - name: key
          secret:
            secretName: openai
