AWSTemplateFormatVersion: "2010-09-09"
Description: The bucket, image repository and instance roles that Handspan's ray_cluster.yaml names.

Resources:
  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BucketName: !Sub handspan-${AWS::AccountId}
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      LifecycleConfiguration:
        Rules: # a worker that is lost while it writes a checkpoint leaves parts behind
          - {Status: Enabled, AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}}

  Repository:
    Type: AWS::ECR::Repository
    Properties: {RepositoryName: handspan}

  NodePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:ListBucket, s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
          - Effect: Allow
            Action: [ecr:BatchGetImage, ecr:GetDownloadUrlForLayer]
            Resource: !GetAtt Repository.Arn
          - {Effect: Allow, Action: ecr:GetAuthorizationToken, Resource: "*"}

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: ec2.amazonaws.com}}]
      ManagedPolicyArns: [!Ref NodePolicy]

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: ec2.amazonaws.com}}]
      ManagedPolicyArns: [!Ref NodePolicy]
      Policies:
        - PolicyName: autoscale
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: ["ec2:Describe*", ec2:RunInstances, ec2:CreateTags], Resource: "*"}
              - Effect: Allow
                Action: [ec2:StartInstances, ec2:StopInstances, ec2:TerminateInstances]
                Resource: "*"
                Condition: {StringEquals: {"aws:ResourceTag/ray-cluster-name": handspan}}
              - {Effect: Allow, Action: iam:PassRole, Resource: !GetAtt WorkerRole.Arn}
              - Effect: Allow
                Action: ssm:GetParameters
                Resource: !Sub arn:${AWS::Partition}:ssm:*::parameter/aws/service/deeplearning/*
              - Effect: Allow
                Action: iam:CreateServiceLinkedRole
                Resource: "*"
                Condition: {StringEquals: {"iam:AWSServiceName": spot.amazonaws.com}}

  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: handspan-worker, Roles: [!Ref WorkerRole]}

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: handspan-head, Roles: [!Ref HeadRole]}
